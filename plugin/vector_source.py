"""Features as QGIS has them, with unsaved edits, filters and selections, saved for the engine to read."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsFeatureRequest,
    QgsFields,
    QgsGeometry,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSource,
    QgsProcessingUtils,
    QgsRectangle,
    QgsVectorFileWriter,
    QgsWkbTypes,
)

from .resources import tr


def features_in(
    source: QgsProcessingFeatureSource, crs: QgsCoordinateReferenceSystem, context: QgsProcessingContext
) -> Iterator[QgsFeature]:
    """Those with geometry, in `crs`. Invalid geometry is kept, because the engine fixes it."""
    request = QgsFeatureRequest()
    if crs.isValid():
        request.setDestinationCrs(crs, context.transformContext())
    features = source.getFeatures(request, QgsProcessingFeatureSource.Flag.FlagSkipGeometryValidityChecks)
    return (feature for feature in features if feature.hasGeometry())


def save_shapes(
    shapes: Iterable[tuple[QgsGeometry, list[object]]],
    fields: QgsFields,
    crs: QgsCoordinateReferenceSystem,
    context: QgsProcessingContext,
) -> str:
    path = QgsProcessingUtils.generateTempFilename("features.gpkg")
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.driverName, options.layerOptions = (
        "GPKG",
        ["SPATIAL_INDEX=NO", "FID=landgraph_row", "GEOMETRY_NAME=landgraph_shape"],
    )
    writer = QgsVectorFileWriter.create(
        path, fields, QgsWkbTypes.Type.Unknown, crs, context.transformContext(), options
    )
    for geometry, attributes in shapes:
        feature = QgsFeature(fields)
        geometry.convertToStraightSegment()
        feature.setGeometry(geometry)
        feature.setAttributes(attributes)
        if not writer.addFeature(feature):
            raise QgsProcessingException(
                tr("Cannot write {path}: {cause}").format(path=path, cause=writer.errorMessage())
            )
    del writer  # closes the file
    return path


def save_layer(
    source: QgsProcessingFeatureSource,
    crs: QgsCoordinateReferenceSystem,
    context: QgsProcessingContext,
    near: QgsRectangle | None = None,
) -> str:
    """Every field, and every row or those `near` a box in the raster's `crs`.

    A whole layer stays in its own system, unless that needs a datum shift to meet the raster's.
    """
    request, own = QgsFeatureRequest(), source.sourceCrs()
    if crs.isValid() and own.isValid() and (near is not None or own.geographicCrsAuthId() != crs.geographicCrsAuthId()):
        own = crs
        request.setDestinationCrs(crs, context.transformContext())
        if near is not None:
            request.setFilterRect(near)
    features = source.getFeatures(request, QgsProcessingFeatureSource.Flag.FlagSkipGeometryValidityChecks)
    return save_shapes(((each.geometry(), each.attributes()) for each in features), source.fields(), own, context)


def save_source(
    source: QgsProcessingFeatureSource,
    field: str | None,
    crs: QgsCoordinateReferenceSystem,
    context: QgsProcessingContext,
) -> str:
    """In the raster's `crs`, so that the datum shift is the one that the user sees on the map."""
    fields = QgsFields()
    if field:
        index = source.fields().lookupField(field)
        if index < 0:
            raise QgsProcessingException(tr("The layer has no field '{field}'. Choose another.").format(field=field))
        fields.append(source.fields().at(index))
    features = features_in(source, crs, context)
    return save_shapes(((each.geometry(), [each[field]] if field else []) for each in features), fields, crs, context)
